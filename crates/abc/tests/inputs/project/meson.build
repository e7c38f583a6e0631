project('churn', 'c', default_options: ['buildtype=release'])
executable('prog', 'main.c', link_with: static_library('kernel', 'kernel.c'))
