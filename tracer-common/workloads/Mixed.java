// Collections, strings and floating point, for long enough that compiled code dominates.
import java.util.*;

public class Mixed {
    public static void main(String[] unused) {
        double sum = 0;
        for (int round = 0; round < 400; round++) {
            var counts = new HashMap<String, Integer>();
            for (int i = 0; i < 40000; i++) counts.merge("item " + i * 7919 % 5003, 1, Integer::sum);
            var names = new ArrayList<>(counts.keySet());
            Collections.sort(names);
            for (var name : names) if (name.indexOf("77") > 0 || Math.sqrt(sum) < name.length()) sum += Math.log(name.length());
        }
        System.out.println(sum);
    }
}
