"""Compare tenet with recorded outputs of TensorKit.jl."""
