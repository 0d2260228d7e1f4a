"""From a user's table to checked arrays and a frozen model."""
