"""Long simulation studies. docs/validation.md holds their results."""
