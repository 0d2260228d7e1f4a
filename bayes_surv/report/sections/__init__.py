"""The sections of the page: each function turns results into blocks."""
