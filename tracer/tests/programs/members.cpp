// As members.c, for what C++ adds.
#include <list>

namespace shop {
struct Base { long id; };
class Order : public Base {
public:
    static long made;
    long total() const;
    struct Line { int quantity, price; } line;
private:
    long paid;
};

// shop::Order::total: class shop::Order.paid +0x10
long Order::total() const { return paid; }
}

// inherited: class shop::Order.id +0x0
extern "C" long inherited(const shop::Order &order) { return order.id; }

// inner: struct shop::Order::Line.price +0x4
extern "C" int inner(shop::Order::Line *line) { return line->price; }

// in_container: struct std::_List_node<shop::Order::Line>._M_storage.price +0x14
extern "C" int in_container(std::_List_node<shop::Order::Line> *node) { return node->_M_valptr()->price; }

int main() {}
