// Prints, parses, flattens, compares and encodes a document with nlohmann's JSON library.
#include <cstdio>
#include <nlohmann/json.hpp>
#include <random>

using nlohmann::json;

static std::string word(std::mt19937 &random) {
    std::string text(2 + random() % 12, ' ');
    for (char &letter : text) letter = 'a' + random() % 26;
    return random() % 20 ? text : text + "\n\"é";
}

static json orders(unsigned seed) {
    std::mt19937 random(seed);
    json all = json::array();
    for (int id = 0; id < 600; id++) {
        json order = {{"id", id}, {"customer", word(random)}, {"paid", random() % 4 != 0}};
        for (unsigned items = 1 + random() % 6; items > 0; items--) {
            json item = {{"name", word(random)}, {"count", random() % 50}};
            item["price"] = random() % 100000 / 100.0;
            item["note"] = random() % 3 ? json() : json(word(random) + " " + word(random));
            order["items"].push_back(item);
        }
        all.push_back(order);
    }
    return all;
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: json SEED ROUNDS\n", stderr), 2;
    size_t checksum = 0;
    for (int rounds = atoi(argv[2]); rounds > 0; rounds--) {
        json document = orders(atoi(argv[1]));
        for (int indent : {-1, 2}) {
            std::string text = document.dump(indent);
            checksum += std::hash<std::string>()(text) + (json::parse(text) == document);
        }
        json copy = json::from_cbor(json::to_cbor(document));
        copy[7]["customer"] = "changed";
        checksum += json::diff(document, copy).size() + copy.flatten().size();
    }
    printf("%zx\n", checksum);
}
