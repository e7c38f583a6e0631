lib_LTLIBRARIES = libkernel.la
libkernel_la_SOURCES = kernel.c
bin_PROGRAMS = prog
prog_SOURCES = main.c
prog_LDADD = libkernel.la
