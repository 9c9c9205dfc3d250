"""How kernels are compiled, cached, linked and spread over cores. Nothing here knows about regression."""
