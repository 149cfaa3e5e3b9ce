# PostgreSQL's JIT provider `isojit`. PG_CONFIG names the server's pg_config. LLVM_CONFIG names the
# LLVM to build with, by default the server's own. ISOJIT_BUILD names a folder that has libisojit.a,
# which cargo otherwise builds.
PG_CONFIG ?= pg_config
here := $(dir $(abspath $(firstword $(MAKEFILE_LIST))))
root := $(abspath $(here)/../..)

objects_of = $(patsubst %,%$(2),$(basename $(notdir $(wildcard $(addprefix $(here)src/,$(1))))))
EXTENSION = isojit
DATA = isojit--1.0.sql isojit--1.0--1.1.sql
MODULE_big = isojit
OBJS = $(call objects_of,*.c backend/*.c kernels/*.c shared/*.c worker/*.c,.o)
step_objects = $(call objects_of,steps/*.c,.step.bc)
isolate_objects = $(call objects_of,isolate/*.cpp,.o) compiler.o passes.o graphs.o request.o
EXTRA_CLEAN = isojit-postgres steps.bc $(step_objects) $(isolate_objects)

# So that it can be built in another folder.
override VPATH = $(here)
# There is nothing here that a query could inline.
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

ifeq ($(filter 15 16 17 18 19,$(MAJORVERSION)),)
$(error isojit supports PostgreSQL 15 to 19, and $(PG_CONFIG) belongs to $(MAJORVERSION))
endif
llvm_config := $(or $(LLVM_CONFIG),$(wildcard $(LLVM_BINPATH)/llvm-config),llvm-config)
llvm_programs := $(shell $(llvm_config) --bindir)
ifeq ($(llvm_programs),)
$(error cannot run $(llvm_config): install LLVM's development files, or set LLVM_CONFIG)
endif

isolate_headers = $(wildcard $(addprefix $(here),src/isolate/*.h* src/kernels/*.h ../llvm/src/*.hpp \
    ../llvm/src/isolate/*.hpp ../../ffi/include/isojit.h ../../ffi/include/isojit/*))
shared_sources = $(sort $(wildcard $(addprefix $(here)src/,versions.h shared/shape.h kernels/* \
    steps/* isolate/protocol.h)))
fingerprint := $(firstword $(shell cat $(shared_sources) $(includedir_server)/pg_config.h | cksum))

vpath %.c $(addprefix $(here)src/,. backend kernels shared steps worker)
vpath %.cpp $(here)src/isolate $(here)../llvm/src $(here)../llvm/src/isolate
override CPPFLAGS += -I$(root)/ffi/include -I$(here)../llvm/src -DFINGERPRINT='"$(fingerprint)"' \
    -isystem $(shell $(llvm_config) --includedir)
override CFLAGS += -Wno-declaration-after-statement
override CXXFLAGS += -std=c++17 $(filter -fno-rtti,$(shell $(llvm_config) --cxxflags))
$(OBJS) $(step_objects): $(wildcard $(here)src/*.h $(here)src/*/*.h)
$(isolate_objects): $(isolate_headers)
main.o compilers.o: $(shared_sources)

%.step.bc: %.c
	$(llvm_programs)/clang -O2 -fPIC -fno-strict-aliasing -fwrapv -fno-stack-protector -Wall $(COPT) \
	    -Wno-ignored-attributes $(CPPFLAGS) -emit-llvm -c -o $@ $<
steps.bc: $(step_objects)
	$(llvm_programs)/llvm-link -o $@ $^
steps.o: steps.bc

ifndef ISOJIT_BUILD
cargo_target = $(or $(CARGO_TARGET_DIR),$(root)/target)
ISOJIT_BUILD = $(cargo_target)/release
# Under sudo there is seldom a cargo, so `make install` takes what `make` has built.
$(ISOJIT_BUILD)/libisojit.a: $(if $(and $(filter install,$(MAKECMDGOALS)),$(wildcard isojit.so)),,always)
	cargo build --release --locked --manifest-path $(root)/Cargo.toml --target-dir $(cargo_target) \
	    -p isojit-ffi
.PHONY: always
endif

# Another extension may have its own copy of the library. Only the isolate has LLVM, so nothing that
# happens to LLVM can keep the server from starting.
libraries = $(ISOJIT_BUILD)/libisojit.a -Wl,--exclude-libs,ALL,--gc-sections -lpthread -ldl -lm
SHLIB_LINK += $(libraries) -Wl,--version-script=$(here)src/exports.map
$(shlib): $(ISOJIT_BUILD)/libisojit.a

LLVM_RPATH ?= -Wl,-rpath,$(shell $(llvm_config) --libdir)
all: isojit-postgres
isojit-postgres: $(isolate_objects) $(ISOJIT_BUILD)/libisojit.a
	$(CXX) $(CXXFLAGS) -o $@ $(isolate_objects) $(LDFLAGS) $(libraries) \
	    $(LLVM_RPATH) $(shell $(llvm_config) --ldflags --libs --system-libs)

install: install-programs
install-programs: all installdirs
	$(INSTALL_PROGRAM) isojit-postgres '$(DESTDIR)$(pkglibdir)/'

uninstall: uninstall-programs
uninstall-programs:
	rm -f '$(DESTDIR)$(pkglibdir)/isojit-postgres'

.PHONY: install-programs uninstall-programs
