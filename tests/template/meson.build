foreach name : ['chat', 'language', 'limits']
  suites += {'template-' + name: {'sources': files(name + '.c', 'render.c')}}
endforeach
