def check(value):
    if value != 0:
        raise ValueError(f"{value} is not 0")
