// Concepts, ranges and a coroutine. It spends 0.2 s in the body of app::pump.
#include <algorithm>
#include <coroutine>
#include <ctime>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <variant>
#include <vector>
template <std::integral T> T twice(T x) { return x + x; }
template <class T> requires std::floating_point<T> T half(T x) { return x / 2; }
struct P { int a; std::string b; auto operator<=>(const P &) const = default; };

volatile long sink;
struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

namespace app {
Task pump() {
    for (;; co_await std::suspend_always{})
        for (int i = 0; i < 500000; i++) sink = sink + i;
}
}

int main(int n, char **) {
    std::vector<P> v(n); std::ranges::sort(v); std::sort(v.begin(), v.end());
    std::map<std::string, std::variant<int, std::string>> m; m["a"] = 1;
    int s = twice(n) + half(1.0);
    for (int x : v | std::views::transform([](auto &p) { return p.a; }) | std::views::filter([]<class T>(T x) { return x > 0; })) s += x;
    std::visit([&](auto &&x) { s += sizeof x; }, m["a"]);
    std::function<int(std::span<P>)> f = [p = std::make_shared<P>()](auto it) { return it.size(); };
    sink = s + f(v) + std::optional(1).value();
    clock_t end = clock() + CLOCKS_PER_SEC / 5;
    for (Task task = app::pump(); clock() < end;) task.handle.resume();
}
