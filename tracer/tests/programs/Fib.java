class Fib {
    static int hotfib(int n) { return n < 2 ? 1 : hotfib(n - 1) + hotfib(n - 2); }

    public static void main(String[] arguments) {
        for (int i = 0; i < 8; i++) hotfib(35);
    }
}
