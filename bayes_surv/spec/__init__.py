"""What the user asks for: endpoints, models and analysis files."""
