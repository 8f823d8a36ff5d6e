suites += {
  'replies': {'sources': files('replies.c')},
  'chat-requests': {'sources': files('../generate/harness.c', 'requests.c')},
}
