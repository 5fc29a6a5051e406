"""RTPP, NARM and SASRec. JAX is imported only when one of them is trained."""
