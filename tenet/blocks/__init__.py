"""Many matrices in one buffer: how they are stored, and plans to move them."""
