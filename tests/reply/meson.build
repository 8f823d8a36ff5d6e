suites += {
  'replies': {'sources': files('replies.c')},
}
