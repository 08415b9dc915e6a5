"""Result objects, their tables and their pickles."""
