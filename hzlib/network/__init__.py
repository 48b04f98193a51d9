"""Tree wavefunctions and their kernels. Internal."""
