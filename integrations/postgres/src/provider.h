// The JIT provider. PostgreSQL's own makes the IR, and its interpreter runs until there is code.
#pragma once

// It raises an error if that provider is missing, or has another LLVM.
void load_stock_provider(void);
