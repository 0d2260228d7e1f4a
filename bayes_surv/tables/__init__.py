"""Files, cells, dates and long tables. Out comes a DataFrame; nothing here knows a model."""
