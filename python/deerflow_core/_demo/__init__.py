"""`deerflow-core demo`: a guarded lead and three sub-agents survey a directory."""
