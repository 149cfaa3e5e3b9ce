// A runtime and its compiler in one program. The compiler runs in a second process.
#include <iostream>
#include <isojit.hpp>

// It turns a constant's name into "code" that has its value.
void compile(isojit::Job &job) {
    if (job.request().empty()) std::abort(); // a compiler bug
    if (job.request() == "?") throw std::invalid_argument("that is not a name");
    job.succeed(job.query(0, job.request()));
}

int main() try {
    // In the isolate, this never returns.
    isojit::serve_if_isolate([](std::string_view /* setup */) { return compile; });

    const isojit::Client client = isojit::Builder(isojit::Isolate::current_exe()).start();
    for (const char *source : {"question", "", "?", "answer"}) {
        isojit::Task task("constant", source);
        task.compilable([](isojit::Compilation, uint32_t, std::string_view name) {
            if (name != "answer") throw isojit::Bailout("no such constant");
            return std::string("42");
        });
        try {
            const std::string code = client.submit(task).wait();
            std::cout << source << ": " << code << '\n';
        } catch (const isojit::Error &error) {
            std::cout << source << ": " << error.what() << '\n';
        }
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
