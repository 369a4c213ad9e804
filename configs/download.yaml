defaults:
  - base
  - _self_

out: data/bsds500
url: https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz
