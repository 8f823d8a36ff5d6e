foreach name : ['encode', 'files', 'forms', 'stream']
  suites += {'text-' + name: {'sources': files(name + '.c', 'cases.c')}}
endforeach
