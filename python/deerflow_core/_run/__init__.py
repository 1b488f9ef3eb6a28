"""One agent's run: what it saves (`state`), what it holds (`scope`) and the guards' path."""
