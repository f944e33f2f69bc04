"""Matrix and symmetric-tensor decompositions."""
