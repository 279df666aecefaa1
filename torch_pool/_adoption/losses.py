def is_lost(*a):
    return False
