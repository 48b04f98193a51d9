"""Block-sparse tensors over a fusion rule, and the linear algebra on them."""
