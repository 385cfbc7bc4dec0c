"""`tricore cg`: conjugate gradients on a sparse matrix, and the NAS CG benchmark."""
