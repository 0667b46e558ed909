"""A model in one file, which gives the fills of Lerp."""


def fill(frame):
    return frame.interpolate(limit_direction="both").fillna(0.0)
