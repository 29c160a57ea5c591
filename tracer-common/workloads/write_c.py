"""Prints a C file that keeps an optimizing compiler busy."""

print("struct node { struct node *next; long key; double weight; char name[24]; };")
for n in range(500):
    print(f"""
long walk{n}(struct node *list, int *table, int count) {{
    long total = {n};
    for (struct node *at = list; at; at = at->next) {{
        switch ((at->key + {n}) % 5) {{
        case 0: total += at->key * {n + 3}; break;
        case 1: total ^= table[at->key & {n | 15}]; break;
        case 2: at->weight = at->weight * {n}.5 + total; break;
        default:
            for (int i = 0; i < count && at->name[i % 24]; i++)
                table[i] += at->name[i % 24] > {n % 90} ? total / {n + 7} : i << {n % 9};
        }}
    }}
    return total > {n * n} ? walk{n // 2}(list->next, table, count - 1) + 1 : total;
}}""")
