"""Fix verification: variants of an incident, old against new, and shrinking."""
