// Runs the benchmark's Lua script. Usage: lua TEXT ROUNDS, in the folder that holds text.lua.
#include <stdio.h>

#include "lauxlib.h"
#include "lualib.h"

int main(int count, char **words) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int failed = count != 3 || luaL_loadfile(lua, "text.lua");
    if (!failed) {
        lua_pushstring(lua, words[1]);
        lua_pushstring(lua, words[2]);
        failed = lua_pcall(lua, 2, 0, 0);
    }
    if (failed) fprintf(stderr, "lua: %s\n", count == 3 ? lua_tostring(lua, -1) : "give TEXT ROUNDS");
    return failed;
}
