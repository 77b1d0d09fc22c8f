"""Articles, pronouns, adpositions, conjunctions, auxiliaries and particles. The lists are model-written."""

import numpy as np

from nli_spark.features.tokens import Tokens

COMMONEST = 50
# Function words are about half of any text. A list that finds far fewer is of another language.
_LEAST_SHARE = 0.2
_LISTS = {
    "en": """a an the this that these those each every either neither some any no all both another other such
        much many more most few less several enough i me my mine myself you your yours yourself yourselves he
        him his himself she her hers herself it its itself we us our ours ourselves they them their theirs
        themselves one who whom whose which what whoever whatever someone somebody something anyone anybody
        anything everyone everybody everything nobody nothing none there here where when why how about above
        across after against along among around as at before behind below beside besides between beyond by
        despite down during except for from in inside into like near of off on onto out outside over per since
        through throughout till to toward towards under unlike until up upon via with within without and or
        but nor so yet because although though while whereas if unless whether than then however therefore
        thus hence moreover furthermore nevertheless also too very only just even not n't be am is are was
        were been being 'm 's 're have has had having 've 'd do does did will 'll wo would shall should can ca
        cannot could may might must ought""",
    "de": """der die das des dem den ein eine einer eines einem einen kein keine keiner keinem keinen dieser
        diese dieses diesem diesen jeder jede jedes jedem jeden alle alles allen aller viel viele vielen
        manche einige solche ich mich mir du dich dir er ihn ihm sie es wir uns ihr euch ihnen sich man mein
        meine meiner meines meinem meinen dein deine deiner deines deinem deinen seine seiner seines seinem
        seinen ihre ihrer ihres ihrem ihren unser unsere unserer unserem unseren euer eure eurer eurem euren
        wer wen wem was wo wann warum wie welche welcher welches welchem welchen dessen deren denen etwas
        nichts jemand niemand ab an am ans auf aus außer bei beim bis durch für gegen hinter in im ins mit
        nach neben ohne seit statt trotz über um unter von vom vor während wegen zu zum zur zwischen und oder
        aber sondern denn dass daß weil wenn ob obwohl als damit bevor nachdem falls da dann deshalb deswegen
        trotzdem außerdem also jedoch dafür darauf darüber davon dazu auch nur noch schon sehr so nicht doch
        ja mal hier dort sein bin bist ist sind seid war waren wäre gewesen haben habe hast hat habt hatte
        hatten hätte werden werde wirst wird wurde wurden würde würden können kann kannst konnte könnte
        könnten müssen muss musst musste sollen soll sollte sollten wollen will willst wollte dürfen darf
        möchte möchtest möchten""",
    "es": """el la los las lo un una unos unas al del este esta estos estas esto ese esa esos esas eso aquel
        aquella cada todo toda todos todas otro otra otros otras mucho mucha muchos muchas poco poca pocos
        pocas algún alguno alguna algunos algunas ningún ninguna cualquier tanto tan más menos muy yo me mí tú
        te ti él ella le se sí nosotros nosotras nos vosotros os ellos ellas les usted ustedes conmigo contigo
        mi mis tu tus su sus nuestro nuestra nuestros nuestras mío mía que qué quien quién quienes cual cuál
        cuales donde dónde cuando cuándo como cómo cuánto algo alguien nada nadie a ante bajo con contra de
        desde durante en entre hacia hasta para por según sin sobre tras antes después y e o u ni pero sino
        porque aunque si mientras pues entonces así además también tampoco ya no solo sólo aquí allí ser soy
        eres es somos son era éramos eran fue fui fuimos fueron sea sido será sería estar estoy estás está
        estamos están estaba estábamos estaban estuve estuvo haber he has ha hemos han hay había habían hubo
        poder puedo puede podemos pueden podía pude debe""",
    "fr": """le la les l' un une des du de d' au aux ce cet cette ces c' ça cela ceci celui celle ceux chaque
        tout toute tous toutes quelque quelques plusieurs aucun aucune autre autres même je j' me m' moi tu te
        t' toi il elle on lui se s' soi nous vous ils elles eux leur leurs y en mon ma mes ton ta tes son sa
        ses notre nos votre vos qui que qu' quoi dont où quel quelle quels quelles lequel laquelle quand
        comment pourquoi rien à après avant avec chez contre dans depuis dès entre jusqu' par parmi pendant
        pour sans selon sous sur vers et ou mais donc or ni car parce puisque si comme lorsque alors puis
        cependant pourtant aussi très trop plus moins beaucoup peu ne n' pas ici là être suis es est sommes
        êtes sont étais était étaient été sera serait soit avoir ai as a avons avez ont avais avait eu aurait
        peux peut peuvent dois doit faut""",
    "it": """il lo la i gli le l' un uno una un' questo questa questi queste quest' quel quello quella quelli
        quelle ogni tutto tutta tutti tutte altro altra altri altre molto molta molti molte poco tanto tanti
        tante troppo qualche alcuni alcune nessun nessuno io me mi tu te ti lui lei noi ci c' ce voi vi loro
        li si sé ne mio mia miei mie tuo tua tuoi tue suo sua suoi sue nostro nostra nostri nostre vostro
        vostra vostri vostre che chi cui quale quali quanto dove quando come qualcosa qualcuno niente ciò di
        d' a ad da in con su per tra fra senza verso durante dopo contro sotto sopra presso del dello della
        dei degli delle dell' al allo alla ai agli alle all' dal dallo dalla dai dagli dalle dall' nel nello
        nella nei negli nelle nell' sul sullo sulla sui sugli sulle sull' e ed o oppure ma però né perché
        poiché siccome se mentre quindi dunque allora perciò poi inoltre invece così anche solo già ancora più
        meno non qui lì essere sono sei è siamo siete ero era erano stato stata stati sarà sarebbe sia avere
        ho hai ha abbiamo avete hanno avevo aveva posso puoi può possiamo potete potrei devo devi deve
        dobbiamo""",
    "pt": """o a os as um uma uns umas este esta estes estas isto esse essa esses essas isso aquele aquela
        aquilo cada todo toda todos todas tudo outro outra outros outras muito muita muitos muitas pouco algum
        alguma alguns algumas nenhum mais menos tão eu me mim tu te ti ele ela lhe se si nós nos eles elas
        lhes você vocês meu minha meus minhas teu tua seu sua seus suas nosso nossa nossos nossas que quem
        qual onde quando como algo alguém nada ninguém com contra de desde durante em entre até para por sem
        sobre após ao aos à às do da dos das no na nas num numa pelo pela pelos pelas dele dela neste nesta e
        ou nem mas porque pois embora enquanto então porém assim também já só não aqui lá ser sou és é somos
        são era eram foi fui foram seja sido estar estou está estamos estão estava ter tenho tem temos têm
        tinha há posso pode podem deve""",
}


def listed_function_words(tokens: Tokens, language: str) -> frozenset[str] | None:
    """None if we have no list that fits the text."""
    listed = set(_LISTS.get(language, "").split())
    listed |= {word.replace("'", "’") for word in listed}
    is_listed = np.array([word in listed for word in tokens.words], dtype=bool)
    return frozenset(listed) if is_listed[tokens.numbers].mean() >= _LEAST_SHARE else None


def commonest_words(tokens: Tokens) -> frozenset[str]:
    ranked = (tokens.words[number] for number in np.argsort(-np.bincount(tokens.numbers), kind="stable"))
    return frozenset([word for word in ranked if word.isalpha()][:COMMONEST])
