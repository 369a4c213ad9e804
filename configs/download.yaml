defaults:
  - base
  - DownloadOptions
  - _self_
