suites += {'sessions': {'sources': files('sessions.c')}}
