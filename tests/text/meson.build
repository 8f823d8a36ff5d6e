foreach name : ['encode', 'files', 'stream']
  suites += {'text-' + name: {'sources': files(name + '.c', 'cases.c')}}
endforeach
