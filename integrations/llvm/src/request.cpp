#include "request.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MemoryBuffer.h>

#include <set>
#include <stdexcept>

#include "versions.hpp"

namespace isojit::llvm_request {
namespace {

using llvm::StringRef;
using llvm::TargetOptions;
using llvm::json::Object;
using llvm::json::Value;

constexpr int64_t FORMAT = 1;
// A header is far shorter. The parser recurses, so this also bounds its stack.
constexpr size_t HEADER_LIMIT = size_t{1} << 20, MOST_BRACKETS = 64;

// In the order of LLVM's own numbers.
const std::vector<StringRef> RELOCATIONS = {"static", "pic",  "dynamic-no-pic",
                                            "ropi",   "rwpi", "ropi-rwpi"};
const std::vector<StringRef> CODE_MODELS = {"tiny", "small", "kernel", "medium", "large"};

[[noreturn]] void refuse(const llvm::Twine &reason) {
    throw std::invalid_argument(("the request's header " + reason).str());
}

Value to_json(const std::string &text) { return llvm::json::fixUTF8(text); }
Value to_json(const std::shared_ptr<llvm::MemoryBuffer> &list) {
    return to_json(list ? list->getBuffer().str() : std::string());
}
template <class Number>
Value to_json(Number number) {
    return static_cast<int64_t>(number);
}

template <class Field>
Field from_json(StringRef name, const Value &value) {
    if constexpr (std::is_same_v<Field, std::string>) {
        if (auto text = value.getAsString()) return text->str();
    } else if constexpr (std::is_class_v<Field>) {
        return llvm::MemoryBuffer::getMemBufferCopy(from_json<std::string>(name, value));
    } else if (auto number = value.getAsInteger()) {
        return static_cast<Field>(*number);
    }
    refuse("has the wrong type for " + name);
}

// Calls `visit(name, get, set)` for each option that this LLVM has.
template <class Visit>
void each_option(Visit visit) {
    auto if_present = [&](StringRef name, auto get, auto set) {
        if constexpr (std::is_invocable_v<decltype(get), const TargetOptions &>)
            visit(name, get, set);
    };
#define OPTION(field)                                                                           \
    if_present(                                                                                 \
        #field, [](const auto &all) -> std::decay_t<decltype(all.field)> { return all.field; }, \
        [](auto &all, auto value) { all.field = value; });
#include "target_options.def"
#undef OPTION
}

TargetOptions options_of(const Value &value) {
    if (!value.getAsObject()) refuse("has the wrong type for options");
    Object left = *value.getAsObject();
    TargetOptions options;
    each_option([&](StringRef name, auto get, auto set) {
        if (const Value *given = left.get(name)) {
            set(options, from_json<decltype(get(options))>(name, *given));
            left.erase(name);
        }
    });
    if (!left.empty())
        refuse("sets " + StringRef(left.begin()->first) +
               ", which LLVM " LLVM_VERSION_STRING " lacks");
    return options;
}

bool flag_of(StringRef key, const Value &value) {
    if (auto flag = value.getAsBoolean()) return *flag;
    refuse("has the wrong type for " + key);
}

template <class Model>
Model model_of(const std::vector<StringRef> &names, StringRef key, const Value &value) {
    const std::string name = from_json<std::string>(key, value);
    const auto found = llvm::find(names, name);
    if (found == names.end())
        refuse("has " + key + " " + name + ", and not one of " + llvm::join(names, ", "));
    return static_cast<Model>(found - names.begin());
}

// LLVM lists them in the order of a hash table.
std::string sorted_host_features() {
    std::set<std::string> features;
    for (const auto &feature : versions::host_features())
        features.insert((feature.second ? "+" : "-") + feature.first().str());
    return llvm::join(features, ",");
}

Object parse(StringRef header) {
    if (header.empty()) return {};
    if (header.size() > HEADER_LIMIT || header.count('{') + header.count('[') > MOST_BRACKETS)
        refuse("is too long");
    auto parsed = llvm::json::parse(header);
    if (!parsed) refuse("is not JSON: " + llvm::toString(parsed.takeError()));
    Object fields = std::move(*parsed->getAsObject());
    if (fields.getInteger("isojit-llvm") != FORMAT)
        refuse("is not of format 1, which is the latest that this isolate reads");
    fields.erase("isojit-llvm");
    return fields;
}

} // namespace

std::string header(const llvm::TargetMachine &machine, StringRef pipeline, bool library_calls) {
    const TargetOptions defaults;
    Object options;
    each_option([&](StringRef name, auto get, auto) {
        if (get(machine.Options) != get(defaults)) options[name] = to_json(get(machine.Options));
    });
    Object fields{
        {"isojit-llvm", FORMAT},
        {"triple", to_json(machine.getTargetTriple().str())},
        {"cpu", to_json(machine.getTargetCPU().str())},
        {"features", to_json(machine.getTargetFeatureString().str())},
        {"relocation", RELOCATIONS.at(machine.getRelocationModel())},
        {"code-model", CODE_MODELS.at(machine.getCodeModel())},
        {"level", to_json(machine.getOptLevel())},
        {"options", std::move(options)},
        {"pipeline", to_json(pipeline.str())},
    };
    if (!library_calls) fields["library-calls"] = false;
    return llvm::formatv("{0}\n", Value(std::move(fields))).str();
}

llvm::SmallVector<char, 0> encode(StringRef header, const llvm::Module &module, bool exact) {
    // The writer counts offsets from the start of its buffer. Its symbol table, which only linkers
    // read, is left out: making it would parse the module's assembly in this process.
    llvm::SmallVector<char, 0> bitcode, request(header.begin(), header.end());
    {
        llvm::BitcodeWriter writer(bitcode);
        writer.writeModule(module, exact);
        writer.writeStrtab();
    }
    request.append(bitcode);
    return request;
}

Parts split(StringRef request) {
    const StringRef byte_order_mark = "\xef\xbb\xbf";
    request.consume_front(byte_order_mark);
    // No module begins with a brace.
    if (request.ltrim().take_front() != "{") return {{}, request};
    auto [header, module] = request.ltrim().split('\n');
    module.consume_front(byte_order_mark);
    return {header, module};
}

Target decode(StringRef header) {
    const Object fields = parse(header);
    const bool is_here = !fields.get("triple");
    std::string triple = llvm::sys::getProcessTriple(), pipeline = "default<O2>";
    std::string cpu = is_here && !fields.get("cpu") ? llvm::sys::getHostCPUName().str() : "";
    std::string features = cpu.empty() ? "" : sorted_host_features();
    TargetOptions options;
    auto relocation = llvm::Reloc::PIC_;
    auto code_model = llvm::CodeModel::Small;
    int64_t level = 2;
    bool library_calls = true;
    for (const auto &[name, value] : fields) {
        const StringRef key = name;
        if (key == "triple")
            triple = from_json<std::string>(key, value);
        else if (key == "cpu")
            cpu = from_json<std::string>(key, value);
        else if (key == "features")
            features = from_json<std::string>(key, value);
        else if (key == "pipeline")
            pipeline = from_json<std::string>(key, value);
        else if (key == "library-calls")
            library_calls = flag_of(key, value);
        else if (key == "options")
            options = options_of(value);
        else if (key == "level")
            level = from_json<int64_t>(key, value);
        else if (key == "relocation")
            relocation = model_of<llvm::Reloc::Model>(RELOCATIONS, key, value);
        else if (key == "code-model")
            code_model = model_of<llvm::CodeModel::Model>(CODE_MODELS, key, value);
        else
            refuse("has the unknown key " + key);
    }
    if (level < 0 || level > 3) refuse("has a level that is not from 0 to 3");
    std::string error;
    const llvm::Target *target =
        llvm::TargetRegistry::lookupTarget(versions::triple(triple), error);
    if (!target) refuse("has the triple " + triple + ": " + error);
    const bool is_for_jit = true;
    std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
        versions::triple(triple), cpu, features, options, relocation, code_model,
        static_cast<versions::CodeGenLevel>(level), is_for_jit));
    if (!machine) refuse("has the triple " + triple + ", for which LLVM emits no code");
    return {std::move(machine), pipeline, library_calls};
}

} // namespace isojit::llvm_request
