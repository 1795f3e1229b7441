"""Reports over the whole history: evidence, skill use, counts and the doctor."""
