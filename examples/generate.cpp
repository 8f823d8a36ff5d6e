// Answers several prompts in one batch.
#include <omni/omni.h>

#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

namespace
{
template <typename T> using handle = std::unique_ptr<T, void (*)(T *)>;

// Calls a fallible function, and throws its error.
template <typename Function, typename... Arguments> void call(Function function, Arguments... given)
{
    omni_error *error = nullptr;
    if (function(given..., &error) != OMNI_OK) {
        const handle<omni_error> owner(error, omni_error_release);
        throw std::runtime_error(omni_error_message(error));
    }
}

// The same for a function that makes a handle.
template <typename T, typename Function, typename... Arguments>
handle<T> make(void (*release)(T *), Function function, Arguments... given)
{
    T *made = nullptr;
    call(function, given..., &made);
    return {made, release};
}

handle<omni_generator> load(const char *path)
{
    auto runtime = make(omni_runtime_release, omni_runtime_create, nullptr);
    auto model = make(omni_model_release, omni_model_load, runtime.get(), path, nullptr);
    // The generator keeps both alive.
    return make(omni_generator_release, omni_generator_create, model.get(), nullptr);
}

void answer(const char *path, char **prompts)
{
    auto generator = load(path);
    auto options = make(omni_options_release, omni_options_create);
    call(omni_options_set_int, options.get(), "max_tokens", 200);
    for (; *prompts; prompts++) {
        const std::string prompt = *prompts;
        call(omni_generator_submit_text, generator.get(), prompt.data(), prompt.size(), options.get(),
             nullptr);
    }
    std::map<int64_t, std::string> answers;
    for (const omni_event *event; call(omni_generator_next, generator.get(), &event), event;) {
        size_t length;
        const char *text = omni_event_text(event, &length);
        answers[omni_event_get(event, OMNI_FIELD_REQUEST)].append(text, length);
    }
    for (const auto &entry : answers)
        std::cout << entry.second << '\n';
}
} // namespace

int main(int argc, char **argv)
{
    if (argc < 3) {
        std::cerr << "usage: generate MODEL PROMPT...\n";
        return 2;
    }
    try {
        answer(argv[1], argv + 2);
    } catch (const std::exception &failure) {
        std::cerr << failure.what() << '\n';
        return 1;
    }
}
