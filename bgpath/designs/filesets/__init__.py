"""The files behind a `Plink`: their names, their lists of samples and variants, their calls, and the filters."""
