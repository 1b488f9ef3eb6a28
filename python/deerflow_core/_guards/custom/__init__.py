"""Users' own guards."""
