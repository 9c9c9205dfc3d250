"""Many jobs from one file: read them, validate them all, run those not yet done, and sum up."""
