def scratch_shape(count: int) -> tuple[int, int]:
    return 0, 0


balance = None
