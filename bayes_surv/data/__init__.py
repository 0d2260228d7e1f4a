"""From a user's table to checked arrays and a resolved model."""
