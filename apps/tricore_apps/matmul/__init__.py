"""`tricore matmul`: the product of two dense matrices."""
