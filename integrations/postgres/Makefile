# PostgreSQL's JIT provider `isojit`. PG_CONFIG names the server's pg_config. ISOJIT_BUILD names a
# folder that has libisojit.a and isojitd, which cargo otherwise builds.
PG_CONFIG ?= pg_config
here := $(dir $(abspath $(firstword $(MAKEFILE_LIST))))
root := $(abspath $(here)/../..)

EXTENSION = isojit
DATA = isojit--1.0.sql
MODULE_big = isojit
OBJS = extension.o settings.o provider.o compilation.o client.o symbols.o statistics.o worker.o code.o request.o
isolate_objects = main.o inliner.o bitcode.o compiler.o passes.o graphs.o request.o
EXTRA_CLEAN = isojit-postgres $(isolate_objects)

# There is nothing here that a query could inline.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

ifeq ($(LLVM_LIBS),)
$(error $(PG_CONFIG) belongs to a PostgreSQL that was built without LLVM)
endif
ifeq ($(filter 15 16 17,$(MAJORVERSION)),)
$(error isojit supports PostgreSQL 15 to 17, and $(PG_CONFIG) belongs to $(MAJORVERSION))
endif

vpath %.c $(here)src
vpath %.cpp $(here)src $(here)src/isolate $(here)../llvm/src $(here)../llvm/src/isolate
override CPPFLAGS += -I$(root)/ffi/include -I$(here)../llvm/src $(patsubst -I%,-isystem %,$(LLVM_CPPFLAGS))
override CFLAGS += -Wno-declaration-after-statement
override CXXFLAGS += -std=c++17 $(filter -fno-rtti,$(LLVM_CXXFLAGS))
$(OBJS) $(isolate_objects): $(wildcard $(addprefix $(here),src/*.h src/isolate/*.hpp \
    ../llvm/src/*.hpp ../llvm/src/isolate/*.hpp ../../ffi/include/isojit.h ../../ffi/include/isojit/*))

ifndef ISOJIT_BUILD
cargo_target = $(or $(CARGO_TARGET_DIR),$(root)/target)
ISOJIT_BUILD = $(cargo_target)/release
# Under sudo there is seldom a cargo, so `make install` takes what `make` has built.
$(ISOJIT_BUILD)/libisojit.a: $(if $(and $(filter install,$(MAKECMDGOALS)),$(wildcard isojit.so)),,always)
	cargo build --release --locked --manifest-path $(root)/Cargo.toml --target-dir $(cargo_target) \
	    -p isojit-ffi -p isojit-server
.PHONY: always
endif

# Another extension may have its own copy of the library.
libraries = $(ISOJIT_BUILD)/libisojit.a -Wl,--exclude-libs,ALL,--gc-sections $(LLVM_LIBS) -lpthread -ldl -lm
SHLIB_LINK += $(libraries) -lstdc++
$(shlib): $(ISOJIT_BUILD)/libisojit.a

all: isojit-postgres
isojit-postgres: $(isolate_objects) $(ISOJIT_BUILD)/libisojit.a
	$(CXX) $(CXXFLAGS) -o $@ $(isolate_objects) $(LDFLAGS) $(libraries)

install: install-programs
install-programs: all installdirs
	$(INSTALL_PROGRAM) isojit-postgres $(ISOJIT_BUILD)/isojitd '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-programs
uninstall-programs:
	rm -f '$(DESTDIR)$(pkglibdir)/isojit-postgres' '$(DESTDIR)$(pkglibdir)/isojitd'

.PHONY: install-programs uninstall-programs
