"""Plain matrices: nothing here knows of symmetry."""
