# Needs an installed isojit, and Debian's llvm-19-dev, clang-19 and libstb-dev.
OUT ?= build
LLVM_CONFIG ?= llvm-config-19
CLANG ?= clang-19
CFLAGS += -std=c11 -O2 -Wall -Wextra -Werror -isystem $(shell $(LLVM_CONFIG) --includedir) $(shell pkg-config --cflags isojit)
LDLIBS += $(shell $(LLVM_CONFIG) --ldflags --libs) $(shell pkg-config --libs isojit) -Wl,-rpath,$(shell pkg-config --variable=libdir isojit)

all: $(OUT)/host $(OUT)/compiler $(OUT)/png.ll

$(OUT)/host: host.c | $(OUT)
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(OUT)/compiler: compiler.c dump.c ir.c | $(OUT)
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

# Unoptimised, but not marked against optimisation.
$(OUT)/png.ll: png.c | $(OUT)
	$(CLANG) -O2 -fPIC -Xclang -disable-llvm-passes -S -emit-llvm -o $@ $<

$(OUT):
	mkdir -p $@

.PHONY: all
