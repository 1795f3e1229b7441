def roots(env):
    return []


def discover(env, survey):
    return []
