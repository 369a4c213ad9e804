def merit(fits, item, spatial):
    return [f.log_likelihood - .1 * len(f.probs) for f in fits]
