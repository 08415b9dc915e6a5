"""What users hold, turned into what the core reads."""
